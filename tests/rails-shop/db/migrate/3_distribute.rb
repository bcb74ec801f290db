# All that the shop knows of Shoal. Plans and banners stay on the home shard.
class Distribute < ActiveRecord::Migration[6.1]
  def up
    return unless schema_exists?("shoal")

    execute "SELECT shoal.distribute('tenants', 'id')"
    %w[customers products orders order_lines reviews jobs].each do |table|
      execute "SELECT shoal.distribute(#{connection.quote(table)}, 'tenant_id')"
    end
    execute "SELECT shoal.distribute('wishes', 'customer_id')"
    # Shoal holds a key between two tenants' tables to one tenant, unless it is told otherwise.
    execute "SELECT shoal.scope_foreign_key('reviews', '{author_id}', 'customers', 'cluster')"
  end

  def down; end
end
