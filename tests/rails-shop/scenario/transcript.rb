# Prints results in a form that is the same on every run.

require "pg"

OUTCOMES = []
ERROR_FIELDS = [
  PG::PG_DIAG_SQLSTATE, PG::PG_DIAG_MESSAGE_PRIMARY, PG::PG_DIAG_MESSAGE_DETAIL,
  PG::PG_DIAG_TABLE_NAME, PG::PG_DIAG_COLUMN_NAME, PG::PG_DIAG_CONSTRAINT_NAME
].freeze

def connection = ActiveRecord::Base.connection
def migrations = connection.migration_context
def transaction(...) = ActiveRecord::Base.transaction(...)

def render(value)
  case value
  when ActiveRecord::Base
    # Tokens are random.
    value.class.name + render(value.attributes.except("token", "created_at", "updated_at"))
  when Hash then "{#{value.map { |key, item| "#{render(key)}: #{render(item)}" }.join(', ')}}"
  when Enumerable then "(#{value.map { |item| render(item) }.join(', ')})"
  when nil then "nil"
  else value.to_s
  end
end

def show(label, value)
  if value.is_a?(ActiveRecord::Relation)
    puts "#{label}:", value.map { |row| "    #{render(row)}" }
  else
    puts "#{label}: #{render(value)}"
  end
end

# Shows the error that the block must raise.
def failing(label)
  yield
rescue StandardError => e
  causes = Enumerator.produce(e, &:cause).take_while(&:itself)
  raise if causes.none?(ActiveRecord::ActiveRecordError)

  result = causes.grep(PG::Error).first&.result
  show label, [e.class, *ERROR_FIELDS.filter_map { |field| result&.error_field(field) }]
else
  raise "no error from: #{label}"
end

# A step that fails does not stop the next, so that one run shows every fault.
def step(title)
  puts "", "# #{title}"
  yield
  OUTCOMES << true
rescue StandardError => e
  puts "FAILED: #{e.inspect}"
  warn e.full_message
  OUTCOMES << false
end

# Runs the block in a transaction on another thread, and so on another connection.
def meanwhile(&work)
  Thread.new do
    Thread.current.report_on_exception = false
    ActiveRecord::Base.connection_pool.with_connection { transaction(&work) }
  end.value
end
