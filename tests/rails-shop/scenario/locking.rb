# Row locks, as a second connection sees them.

def locked_rows
  [Plan, Tenant, Customer, Product, Order, OrderLine, Review].to_h do |model|
    [model.name, (model.ids - model.lock("FOR UPDATE SKIP LOCKED").ids).sort]
  end.compact_blank
end

def show_locks(label, rows)
  transaction { show label, [rows.map(&:id), meanwhile { locked_rows }] }
end

step "take stock" do
  product = Product.find(7)
  product.with_lock do
    failing("nowait") { meanwhile { Product.lock("FOR UPDATE NOWAIT").find(7) } }
    product.update!(stock: product.stock - 1)
  end
  show "left", product.reload
end

step "lock rows" do
  orders = Order.order(:id)
  show_locks "by email", Customer.lock.where(email: "b@alder.example")
  show_locks "a page", orders.lock("FOR SHARE").offset(1).limit(2)
  show_locks "joined", orders.joins(:customer).where(customers: { email: "a@alder.example" }).lock
  show_locks "of itself", orders.joins(tenant: :plan).merge(Plan.where(name: "pro"))
                                .lock("FOR UPDATE OF orders").limit(2)
  show_locks "by a subquery", Customer.where(id: Order.void.select(:customer_id)).order(:id).lock
end

step "work the queue" do
  Order.order(id: :desc).limit(9).each { |order| order.tasks.create!(tenant: order.tenant) }
  transaction do
    show "held", Task.waiting.limit(2)
    show "the next", meanwhile { Task.waiting.first.tap { |task| task.update!(worker: "second") } }
    show "a batch", meanwhile { Task.where(id: Task.waiting.limit(3)).update_all(worker: "third") }
  end
  nil while meanwhile { Task.waiting.first&.update!(worker: "last") }
  show "done", Task.includes(:subject).order(:id).map { |task| [task.subject.id, task.worker] }
end
