# The ways to change a busy table without locking it for long.
class AddIndexes < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def change
    reversible do |direction|
      options = { name: "one_email_in_any_case", algorithm: :concurrently }
      direction.up { add_index :customers, "lower(email)", unique: true, **options }
      direction.down { remove_index :customers, **options }
    end
    add_index :customers, :token, unique: true, algorithm: :concurrently
    add_index :tasks, :id, where: "worker IS NULL", name: "waiting_tasks", algorithm: :concurrently
    add_index :products, :colours, using: :gin
    remove_foreign_key :wishes, :products, on_delete: :cascade
    add_foreign_key :wishes, :products, on_delete: :cascade, validate: false
    up_only { validate_foreign_key :wishes, :products }
  end
end
