# All that the shop knows of Shoal. Plans and banners stay on the home shard.
class Distribute < ActiveRecord::Migration[6.1]
  def up
    return unless schema_exists?("shoal")

    execute "SELECT shoal.distribute('tenants', 'id')"
    %w[customers products orders order_lines jobs].each do |table|
      execute "SELECT shoal.distribute(#{connection.quote(table)}, 'tenant_id')"
    end
    # These rows join two tenants. Placed by tenant, they could refer only to that tenant's.
    execute "SELECT shoal.distribute('reviews', 'product_id')"
    execute "SELECT shoal.distribute('wishes', 'customer_id')"
  end

  def down; end
end
