# Queries, few of which name a tenant.

step "find rows" do
  show "find", [1, 2, 3, 2].map { |id| Customer.find(id).email }
  show "find several", Customer.find([9, 4, 14]).map(&:email)
  show "by email", Customer.find_by!(email: "b@elm.example")
  show "ignoring case", Customer.find_by("lower(email) = lower(?)", "C@Fir.example").id
  show "by token", Customer.find_by(token: Customer.find(8).token).id
  failing("nobody") { Customer.find(400) }
  show "exists", [4, 400].map { |id| Order.exists?(id) }
  show "positions", [Order.first, Order.third, Order.second_to_last, Order.last].map(&:id)
  show "pick", Order.order(total: :desc).pick(:id, :total)
end

step "filter rows" do
  customers = Customer.order(:id)
  show "JSON", customers.where("preferences @> ?", { news: true, size: 5 }.to_json).ids
  show "or", customers.where("full_name ILIKE ?", "d'%").or(customers.where(tenant_id: 5)).ids
  show "missing", customers.where.missing(:orders).ids
  show "a range", Order.where(placed_on: Date.current + 3..Date.current + 6).order(:id).ids
  show "enum", Order.not_void.where(status: %w[paid void]).order(:status, :id).ids
  show "array", Product.where("? = ANY (colours)", "green").order(:id).ids
  show "merge", customers.joins(:orders).merge(Order.shipped).distinct.ids
  show "home table", customers.joins(tenant: :plan).where(plans: { name: "pro" }).ids
end

step "load associations" do
  lines = OrderLine.includes(:product, order: { customer: :tenant }).order(:id).last(3)
  show "includes", lines.map { |line| [line.product.sku, line.order.customer.tenant.slug] }
  orders = Order.eager_load(:customer, :lines).order(total: :desc, id: :asc).limit(3).offset(1)
  show "eager_load", orders.map { |order| [order.customer.email, order.lines.map(&:id).sort] }
  reviews = Review.includes(:tenant, author: :tenant).where(customers: { referrer_id: nil })
  show "references", reviews.order(:id).map { |r| [r.tenant.slug, r.author.tenant.slug] }
  show "through", Order.find(6).products.order(:sku).pluck(:sku)
  show "through, across tenants", Customer.find(24).wanted
  show "through, from a home table", Plan.last.orders.paid.order(:id).ids
  banners = Banner.eager_load(product: :tenant).order(:id)
  show "eager, from a home table", banners.map { |banner| banner.product.tenant.slug }
end

step "calculate" do
  show "all", %i[count sum average minimum maximum].map { |how| Order.calculate(how, :total) }
  show "none", [Order.where(total: ..0).sum(:total), Order.where(total: ..0).average(:total)]
  show "distinct", Order.distinct.count(:customer_id)
  show "by status", Order.group(:status).order(:status).sum(:total)
  show "by association", Order.group(:tenant).order(:tenant_id).count.transform_keys(&:slug)
  sales = OrderLine.joins(:product).group(:sku).having("sum(quantity) > ?", 120).order(:sku)
  show "having", sales.sum("quantity * order_lines.price")
  show "limited", Order.order(:total).limit(5).count
  rated = Product.left_joins(:reviews).group(:id).select("products.*, avg(stars) AS rating")
  show "ratings", rated.order("rating DESC NULLS LAST, id").limit(3)
end

step "use subqueries" do
  customers = Customer.order(:id)
  show "in", customers.where(id: Review.where(stars: ..2).select(:author_id)).ids
  show "not in", customers.where.not(id: Order.not_void.select(:customer_id)).ids
  theirs = Order.where("customer_id = customers.id")
  show "exists", customers.where(theirs.open.arel.exists).ids
  show "scalar", customers.limit(8).pluck(Arel.sql("(#{theirs.select('max(total)').to_sql})"))
  ranked = Order.select("*, rank() OVER (PARTITION BY status ORDER BY total DESC)")
  show "from", Order.from(ranked, :orders).where(rank: 1).order(:id)
end

step "read in pages" do
  customers = Customer.order(full_name: :desc).limit(7)
  show "offset", [0, 7, 21, 28].map { |rows| customers.offset(rows).ids }
  show "find_each", Order.find_each(batch_size: 5, start: 3).map(&:id)
  show "in_batches", OrderLine.in_batches(of: 20).map { |batch| batch.sum(:quantity) }
end

step "read the view" do
  show "top", Sale.order(sold: :desc, product_id: :asc).limit(3)
  show "one product", Product.find(9).sale
  show "joined", Sale.joins(product: :tenant).where(tenants: { slug: "elm" }).sum(:sold)
end

step "outlast the cache of prepared statements" do
  configuration = ActiveRecord::Base.connection_db_config.configuration_hash
  ActiveRecord::Base.establish_connection(configuration.merge(statement_limit: 2))
  columns = %i[id tenant_id customer_id] * 2
  show "counts", columns.map { |column| Order.where(column => 3).count }
  connection.reset!
  show "after a reset", Order.find(3).total
  ActiveRecord::Base.establish_connection(configuration)
end
