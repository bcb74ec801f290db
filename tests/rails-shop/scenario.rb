# Uses the shop as an application would, and prints what it sees. The database is named by libpq's
# PG* variables.

require "active_record"
require "active_support/testing/time_helpers"
require_relative "models"
require_relative "scenario/transcript"

ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV.fetch("PGDATABASE"))
ActiveRecord::Migrator.migrations_paths = [File.join(__dir__, "db/migrate")]
ActiveRecord::Migration.verbose = false
Object.new.extend(ActiveSupport::Testing::TimeHelpers).travel_to(Time.utc(2024, 3, 20))

if connection.data_sources.any?
  abort "The scenario erases what it finds, so it needs a database with no tables."
end

%w[filling reading changing refusing locking maintaining].each do |chapter|
  require_relative "scenario/#{chapter}"
end

puts "", "#{OUTCOMES.count(true)} of #{OUTCOMES.size} steps succeeded"
exit OUTCOMES.all?
