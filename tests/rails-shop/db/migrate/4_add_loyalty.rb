# Changes columns, constraints and rows in one transaction.
class AddLoyalty < ActiveRecord::Migration[6.1]
  def change
    remove_column :orders, :note, :text
    rename_column :customers, :name, :full_name
    add_column :customers, :points, :integer
    up_only { execute <<~SQL }
      UPDATE customers SET points = (SELECT count(*) FROM reviews WHERE author_id = customers.id)
    SQL
    change_column_null :customers, :points, false, 0
    change_column_default :customers, :points, from: nil, to: 0
    add_column :customers, :token, :uuid, null: false, default: -> { "gen_random_uuid()" }
    add_reference :customers, :favourite, foreign_key: { to_table: :products, on_delete: :nullify }
    add_check_constraint :reviews, "stars BETWEEN 1 AND 5", name: "five_stars"
    change_column_comment :reviews, :stars, from: nil, to: "From 1 to 5"
    rename_table :jobs, :tasks
    reversible do |direction|
      direction.up { change_column :products, :stock, :bigint }
      direction.down { change_column :products, :stock, :integer }
    end
  end
end
