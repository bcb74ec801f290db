# Writes that succeed.

step "update one row" do
  customer = Customer.find(5)
  customer.update!(email: "ada@elm.example", favourite: Product.find(11))
  customer.increment!(:points, 5)
  customer.update_columns(full_name: "Ada E.")
  show "saved", customer.reload
  show "the old email is free", Customer.create!(tenant_id: 1, email: "a@elm.example")
  show "with an id of its own", Product.create!(id: 500, tenant_id: 4, sku: "tray", price: 9)
end

step "lock optimistically" do
  mine, theirs = Array.new(2) { Product.find(7) }
  theirs.update!(stock: 1)
  failing("stale") { mine.update!(stock: 2) }
  show "kept", mine.reload
end

step "find or create" do
  [2, 3].each do |tenant_id|
    show "find first", Customer.create_with(tenant_id:).find_or_create_by!(email: "eve@example.com")
    show "create first", Tenant.create_with(plan_id: 1).create_or_find_by!(slug: "gorse")
  end
end

step "upsert" do
  rows = %w[eve@example.com fay@example.com d@fir.example].each.with_index(1).map do |email, n|
    { tenant_id: n, email:, points: 10 * n, created_at: Time.current, updated_at: Time.current }
  end
  show "insert_all", Customer.insert_all(rows, returning: %w[id email]).rows
  rows << rows.last.merge(email: "gus@example.com")
  show "by email", Customer.upsert_all(rows, unique_by: :email, returning: %w[id tenant_id]).rows
  lids = [5, 6].map { |tenant_id| { tenant_id:, sku: %w[lid cup][tenant_id - 5], price: 3 } }
  show "by tenant and sku", Product.upsert_all(lids, unique_by: %i[tenant_id sku]).rows
  trays = [{ id: 500, sku: "big tray" }, { id: 501, sku: "small tray" }]
  show "by id", Product.upsert_all(trays.map { |tray| tray.merge(tenant_id: 4, price: 7) }).rows
  show "customers", Customer.where(email: rows.pluck(:email)).order(:id)
end

step "update many rows" do
  show "an expression", Product.where(stock: 40..).update_all("price = price * 1.1")
  show "joined", Product.joins(tenant: :plan).where(plans: { name: "pro" }).update_all(stock: 5)
  show "limited", Customer.order(:email).limit(4).update_all("points = points + id")
  show "a unique column", Customer.where(tenant_id: 6).update_all("email = upper(email)")
  show "counters", Customer.update_counters([1, 2, 3], points: 2)
  show "touch_all", Tenant.touch_all
  show "the trigger", OrderLine.where(order: Order.open).update_all(quantity: 50)
  Customer.find(1).referral_ids = [13, 25]
  show "sums", [Product.sum(:price), Customer.sum(:points), Order.sum(:total)]
end

step "nest transactions" do
  transaction do
    tenant = Tenant.create!(slug: "hazel", plan_id: 1)
    failing "the inner block" do
      transaction(requires_new: true) do
        Customer.create!(tenant_id: 2, email: "hal@example.com")
        transaction(requires_new: true) { Product.update_all(stock: 0) }
        Tenant.create!(slug: "hazel", plan_id: 2)
      end
    end
    show "its email is free", tenant.customers.create!(email: "hal@example.com")
  end
  transaction(isolation: :repeatable_read) do
    Review.delete_all
    meanwhile { Product.update_all("stock = stock + 1") }
    show "in the snapshot", [Review.count, Product.sum(:stock)]
    raise ActiveRecord::Rollback
  end
  show "afterwards", [Review.count, Product.sum(:stock)]
end

step "change tenant" do
  author = Customer.find_by!(email: "d@damson.example")
  author.update!(tenant: Tenant.first)
  show "by id", author.reload
  show "reviews follow", author.reviews.joins(:author).order(:id).pluck(:id, "customers.tenant_id")
  show "many", Customer.where(tenant_id: 5).where.missing(:orders).update_all(tenant_id: 2)
  show "customers", Customer.group(:tenant_id).order(:tenant_id).count
end

step "delete" do
  counts = -> { [Customer, Product, Order, OrderLine, Review, Wish, Banner].map(&:count) }
  show "before", counts.call
  Customer.find(4).destroy!
  show "by Active Record", counts.call
  Customer.delete(20)
  show "by the database", counts.call
  show "limited", Review.order(:stars, :id).limit(2).delete_all
  show "joined", Order.joins(:customer).where(customers: { referrer_id: 1 }).delete_all
  Tenant.find_by!(slug: "cedar").delete
  show "a whole tenant", counts.call
  show "referrers", Customer.order(:id).pluck(:id, :referrer_id)
end
