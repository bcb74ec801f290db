# Makes the schema and the rows that the other chapters use.

step "migrate" do
  show "applied", migrations.migrate.map(&:name)
  show "pending", migrations.needs_migration?
end

step "create tenants" do
  plans = Plan.create!([{ name: "free", monthly_fee: 0 }, { name: "pro", monthly_fee: 29 }])
  %w[alder birch cedar damson elm fir].zip(plans.cycle) do |slug, plan|
    show "create", plan.tenants.create!(slug:)
  end
end

step "sign up" do
  last = nil
  ["Ada", "Björn", "Chloé", "D'Arcy"].product(Tenant.order(:id).to_a) do |name, tenant|
    last = tenant.customers.create!(
      email: "#{name[0].downcase}@#{tenant.slug}.example",
      full_name: "#{name} #{tenant.slug.capitalize}",
      preferences: { news: tenant.id.even?, size: name.size },
      referrer: (tenant.customers.last unless name == "D'Arcy")
    )
  end
  show "the last customer", last
end

step "stock the shelves" do
  rows = %w[cup spoon strainer].product(Tenant.order(:id).ids).map do |sku, tenant_id|
    { tenant_id:, sku:, price: 1.25 * (sku.size + tenant_id), stock: 10 * sku.size,
      colours: %w[red green blue].drop(tenant_id % 3) }
  end
  show "insert_all!", Product.insert_all!(rows, returning: %w[id tenant_id]).rows
  show "banners", Product.find(2, 9).map { |product| product.create_banner!(headline: "New") }
end

step "place orders" do
  customers = Customer.order(:id).to_a
  (customers.take(18) + customers.take(6)).each_with_index do |customer, n|
    tenant = customer.tenant
    lines = tenant.products.order(:sku).limit(1 + (n % 3)).map do |product|
      { tenant:, product:, quantity: n + 1, price: product.price }
    end
    customer.orders.create!(tenant:, status: Order.statuses.keys[n % 4],
                            placed_on: Date.current + n, lines_attributes: lines)
  end
  show "totals from the trigger", Order.order(:id).pluck(:total)
  show "counter caches", Customer.order(:id).pluck(:orders_count)
end

step "review and wish" do
  authors = Customer.order(id: :desc).to_a
  Product.first(10).each_with_index do |product, n|
    authors[n, 2].each do |author|
      product.reviews.create!(tenant_id: product.tenant_id, author:, stars: 1 + (author.id % 5))
    end
  end
  show "the last review", Review.last
  Product.last(12).each_with_index { |product, n| authors[2 * n].wanted << product }
  show "the last wish", Wish.last
end
