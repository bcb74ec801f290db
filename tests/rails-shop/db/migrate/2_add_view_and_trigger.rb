class AddViewAndTrigger < ActiveRecord::Migration[6.1]
  def up
    execute <<~SQL
      CREATE VIEW sales AS
      SELECT p.id AS product_id, p.tenant_id, p.sku, coalesce(sum(l.quantity), 0) AS sold
      FROM products p LEFT JOIN order_lines l ON l.product_id = p.id
      GROUP BY p.id;

      CREATE FUNCTION add_up_order() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN
        UPDATE orders
        SET total = (SELECT sum(quantity * price) FROM order_lines
                     WHERE tenant_id = NEW.tenant_id AND order_id = NEW.order_id)
        WHERE tenant_id = NEW.tenant_id AND id = NEW.order_id;
        RETURN NULL;
      END $$;

      CREATE TRIGGER add_up_order AFTER INSERT OR UPDATE OF quantity, price ON order_lines
      FOR EACH ROW EXECUTE FUNCTION add_up_order()
    SQL
  end

  def down
    execute "DROP VIEW sales; DROP FUNCTION add_up_order CASCADE"
  end
end
