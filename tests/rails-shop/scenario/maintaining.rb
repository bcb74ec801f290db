# Migrations, dumps and fixtures, on tables that hold rows.

require "active_record/fixtures"

MODELS = ApplicationRecord.descendants.sort_by(&:name)

def dump_schema = ActiveRecord::SchemaDumper.dump(connection, $stdout)

step "dump the schema" do
  dump_schema
  show "views", connection.views
  show "a sequence", connection.pk_and_sequence_for("orders").map(&:to_s)
end

step "migrate while another process does" do
  lock = ActiveRecord::Migrator.new(:up, [], connection.schema_migration)
                               .send(:generate_migrator_advisory_lock_id)
  show "locked", connection.get_advisory_lock(lock)
  failing("the second") { migrations.rollback }
  show "released", connection.release_advisory_lock(lock)
end

step "migrate back" do
  show "reverted", migrations.rollback(2).map(&:name)
  dump_schema
end

step "migrate forward" do
  review = Review.where(id: Review.minimum(:id))
  review.update_all(stars: 6)
  failing("a row breaks a new check") { migrations.migrate }
  review.update_all(stars: 5)
  migrations.migrate(4)

  twin = Customer.new(tenant_id: 2, email: "B@alder.example")
  twin.save!(validate: false)
  failing("two tenants' rows break a new unique index") { migrations.migrate }
  twin.destroy!
  # One server leaves an invalid index behind, and Shoal none.
  connection.remove_index :customers, name: "one_email_in_any_case", if_exists: true
  show "applied", migrations.migrate.map(&:name)
  failing("which then holds") { twin.dup.save!(validate: false) }
  show "tokens", Customer.distinct.count(:token)
end

step "print every row" do
  MODELS.each { |model| show model.name, model.order(model.primary_key) }
end

step "truncate" do
  connection.truncate_tables(*connection.tables)
  show "rows", MODELS.map(&:count)
end

step "load fixtures" do
  2.times do
    ActiveRecord::FixtureSet.reset_cache
    ActiveRecord::FixtureSet.create_fixtures(File.join(__dir__, "../fixtures"),
                                             %w[banners customers plans products tenants])
  end
  show "customers", Customer.order(:id)
  show "ids go on", Tenant.first.customers.create!(email: "joy@example.com")
  failing "emails are still unique" do
    Tenant.find_by!(slug: "cedar").customers.new(email: "b@birch.example").save!(validate: false)
  end
  failing("keys still hold") { Customer.first.update!(referrer_id: NOBODY) }
end

step "migrate to nothing" do
  show "reverted", migrations.migrate(0).map(&:name)
  show "tables", connection.data_sources.sort
end
