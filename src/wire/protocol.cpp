#include "wire/protocol.h"

#include <fmt/core.h>

#include <charconv>

namespace shoal::wire {
namespace {

void read_formats(Reader& reader, std::vector<std::uint16_t>& formats) {
  formats.clear();
  for (auto count = reader.int16(); count > 0; --count) {
    formats.push_back(reader.int16());
    if (formats.back() > 1) {
      throw Error("22023", fmt::format("unsupported format code: {}", formats.back()));
    }
  }
}

}  // namespace

void Parse::read(std::string_view body) {
  Reader reader(body);
  name = reader.string();
  sql = reader.string();
  types = read_types(reader);
  reader.expect_end();
}

void Bind::read(std::string_view body) {
  Reader reader(body);
  portal = reader.string();
  statement = reader.string();
  auto& formats = result_formats;  // Lent to the parameters, to spare an allocation.
  read_formats(reader, formats);
  const std::size_t count = reader.int16();
  if (formats.size() > 1 && formats.size() != count) {
    throw Error("08P01", fmt::format("bind message has {} parameter formats but {} parameters",
                                     formats.size(), count));
  }
  values.clear();
  for (std::size_t i = 0; i < count; ++i) values.push_back({reader.value(), is_binary(formats, i)});
  read_formats(reader, result_formats);
  reader.expect_end();
}

std::vector<Field> read_fields(std::string_view row_description) {
  Reader reader(row_description);
  std::vector<Field> fields(reader.int16());
  for (auto& field : fields) {
    field = {reader.string(), reader.int32(), reader.int16(),     reader.int32(),
             reader.int16(),  reader.int32(), reader.int16() != 0};
  }
  return fields;
}

std::string fields_body(std::span<const Field> fields) {
  std::string message;
  {
    Writer writer(message, from_server::kRowDescription);
    writer.int16(fields.size());
    for (const auto& field : fields) {
      writer.string(field.name).int32(field.table).int16(field.column).int32(field.type);
      writer.int16(field.size).int32(field.modifier).int16(field.binary ? 1 : 0);
    }
  }
  return message.substr(kHeaderSize);
}

std::string with_formats(std::string_view row_description, Formats formats) {
  auto fields = read_fields(row_description);
  for (std::size_t i = 0; i < fields.size(); ++i) fields[i].binary = is_binary(formats, i);
  return fields_body(fields);
}

std::vector<Oid> read_types(Reader& reader) {
  std::vector<Oid> types;
  for (auto count = reader.int16(); count > 0; --count) types.push_back(reader.int32());
  return types;
}

void write_types(Writer& writer, std::span<const Oid> types) {
  writer.int16(types.size());
  for (const Oid type : types) writer.int32(type);
}

Row read_row(std::string_view data_row) {
  Reader reader(data_row);
  Row row(reader.int16());
  for (auto& column : row) column = reader.value();
  return row;
}

void write_row(std::string& out, const Row& row) {
  Writer writer(out, from_server::kDataRow);
  writer.int16(row.size());
  for (const auto& column : row) writer.value(column);
}

Error read_error(std::string_view body) {
  Reader reader(body);
  Error::Fields fields;
  while (const char code = reader.byte()) fields.emplace_back(code, reader.string());
  return Error(std::move(fields));
}

void write_error(std::string& out, char type, const Error& error) {
  Writer writer(out, type);
  for (const auto& [code, text] : error.fields()) {
    writer.byte(code).string(std::string_view(text).substr(0, text.find('\0')));
  }
  writer.byte(0);
}

std::optional<std::uint64_t> tag_count(std::string_view tag) {
  const auto digits = tag.substr(tag.rfind(' ') + 1);
  std::uint64_t count = 0;
  if (std::from_chars(digits.begin(), digits.end(), count).ec != std::errc()) return std::nullopt;
  return count;
}

std::string with_count(std::string_view tag, std::uint64_t count) {
  if (!tag_count(tag)) return std::string(tag);
  return fmt::format("{} {}", tag.substr(0, tag.rfind(' ')), count);
}

}  // namespace shoal::wire
