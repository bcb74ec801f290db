from django.db import migrations

SPENDING = """
CREATE VIEW shop_spending AS
SELECT c.id AS customer_id, c.tenant_id, count(o.id) AS orders, coalesce(sum(o.total), 0) AS spent
FROM shop_customer c
LEFT JOIN shop_order o ON o.customer_id = c.id AND o.status <> 'cancelled'
GROUP BY c.id
"""

KEEP_TOTAL = """
CREATE FUNCTION keep_total() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP <> 'INSERT' THEN
    UPDATE shop_order SET total = total - OLD.quantity * OLD.price
    WHERE tenant_id = OLD.tenant_id AND id = OLD.order_id;
  END IF;
  IF TG_OP <> 'DELETE' THEN
    UPDATE shop_order SET total = total + NEW.quantity * NEW.price
    WHERE tenant_id = NEW.tenant_id AND id = NEW.order_id;
  END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER keep_total AFTER INSERT OR UPDATE OR DELETE ON shop_orderline
FOR EACH ROW EXECUTE FUNCTION keep_total()
"""

QUEUE_SHIPMENT = """
CREATE FUNCTION queue_shipment() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO shop_job (tenant_id, task) VALUES (NEW.tenant_id, 'ship order ' || NEW.id);
  RETURN NULL;
END $$;

CREATE TRIGGER queue_shipment AFTER UPDATE ON shop_order
FOR EACH ROW WHEN (NEW.status = 'paid' AND OLD.status <> 'paid') EXECUTE FUNCTION queue_shipment()
"""


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]

    operations = [
        migrations.RunSQL([SPENDING], "DROP VIEW shop_spending"),
        migrations.RunSQL([KEEP_TOTAL], "DROP FUNCTION keep_total CASCADE"),
        migrations.RunSQL([QUEUE_SHIPMENT], "DROP FUNCTION queue_shipment CASCADE"),
    ]
