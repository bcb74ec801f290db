# Writes that the database must refuse, and how it says so.

NOBODY = 9999

step "break uniqueness" do
  failing("by Active Record") { Customer.create!(tenant_id: 2, email: "B@alder.example") }
  [1, 2, 4].each do |tenant_id|
    %w[b@alder.example B@alder.example].each do |email|
      failing(email) { Customer.new(tenant_id:, email:).save!(validate: false) }
    end
    failing("id") { Customer.create!(id: 7, tenant_id:, email: "new@example.com") }
  end
  failing("by update") { Customer.find(8).update_column(:email, "b@alder.example") }
  failing("sku") { Product.create!(tenant_id: 1, sku: "cup", price: 1) }
  failing("two columns") { Review.first.dup.save! }
end

step "refer to nothing" do
  failing("no tenant") { Product.create!(tenant_id: NOBODY, sku: "cup", price: 1) }
  failing("no plan") { Tenant.create!(slug: "ivy", plan_id: NOBODY) }
  failing("no customer") { Order.first.update_column(:customer_id, NOBODY) }
  failing("no author") { Review.create!(tenant_id: 1, product_id: 1, author_id: NOBODY, stars: 1) }
  failing("no product to wish for") { Wish.create!(customer_id: 1, product_id: NOBODY) }
  failing("no product") { Banner.create!(product_id: NOBODY) }
end

step "delete what is in use" do
  failing("a plan") { Plan.last.destroy! }
  failing("a product") { Product.find(1).destroy! }
  failing("an id") { Customer.where(id: 1).update_all(id: NOBODY) }
end

step "store bad values" do
  failing("check") { Product.find(1).update!(stock: -1) }
  failing("not null") { Order.first.update!(placed_on: nil) }
  failing("enum") { Order.update_all("status = 'lost'") }
  failing("range") { Product.update_all(price: 10**7) }
end
