class CreateShop < ActiveRecord::Migration[6.1]
  def change
    reversible do |direction|
      direction.up do
        execute "CREATE TYPE order_status AS ENUM ('open', 'paid', 'shipped', 'void')"
      end
      direction.down { execute "DROP TYPE order_status" }
    end

    create_table :plans do |t|
      t.string :name, null: false, index: { unique: true }
      t.decimal :monthly_fee, precision: 6, scale: 2, null: false
    end

    create_table :tenants do |t|
      t.references :plan, null: false, foreign_key: true
      t.string :slug, null: false, index: { unique: true }
      t.timestamps
    end

    create_table :customers do |t|
      belongs_to_tenant t
      t.references :referrer, foreign_key: { to_table: :customers, on_delete: :nullify }
      t.string :email, null: false, index: { unique: true }
      t.string :name
      t.jsonb :preferences, null: false, default: {}
      t.integer :orders_count, null: false, default: 0
      t.timestamps
    end

    create_table :products do |t|
      belongs_to_tenant t
      t.string :sku, null: false
      t.decimal :price, precision: 8, scale: 2, null: false
      t.integer :stock, null: false, default: 0
      t.text :colours, array: true, null: false, default: []
      t.integer :lock_version, null: false, default: 0
      t.index %i[tenant_id sku], unique: true
      t.check_constraint "stock >= 0", name: "stock_not_negative"
    end

    create_table :orders do |t|
      belongs_to_tenant t
      t.references :customer, null: false, foreign_key: { on_delete: :cascade }
      t.column :status, :order_status, null: false, default: "open"
      t.decimal :total, precision: 10, scale: 2, null: false, default: 0
      t.date :placed_on, null: false
      t.text :note
    end

    create_table :order_lines do |t|
      belongs_to_tenant t
      t.references :order, null: false, foreign_key: { on_delete: :cascade }
      t.references :product, null: false, foreign_key: true
      t.integer :quantity, null: false
      t.decimal :price, precision: 8, scale: 2, null: false
    end

    create_table :reviews do |t|
      belongs_to_tenant t
      t.references :product, null: false, foreign_key: { on_delete: :cascade }
      t.references :author, null: false, foreign_key: { to_table: :customers, on_delete: :cascade }
      t.integer :stars, null: false
      t.index %i[product_id author_id], unique: true
    end

    create_table :wishes do |t|
      t.references :customer, null: false, foreign_key: { on_delete: :cascade }
      t.references :product, null: false, foreign_key: { on_delete: :cascade }
    end

    create_table :banners do |t|
      t.references :product, null: false, foreign_key: { on_delete: :cascade }
      t.string :headline
    end

    create_table :jobs do |t|
      belongs_to_tenant t
      t.references :subject, polymorphic: true
      t.string :worker
    end
  end

  private

  def belongs_to_tenant(table)
    table.references :tenant, null: false, foreign_key: { on_delete: :cascade }
  end
end
