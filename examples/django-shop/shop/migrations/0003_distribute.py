"""All that the shop knows of Shoal. Plans, tags and banners stay on the home shard."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def distribute(_apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    with editor.connection.cursor() as cursor:
        cursor.execute("SELECT to_regnamespace('shoal') IS NULL")
        [is_plain_server] = cursor.fetchone()
        if is_plain_server:
            return
        cursor.execute("SELECT shoal.distribute('shop_tenant', 'id')")
        for model in "customer", "product", "order", "orderline", "job":
            cursor.execute("SELECT shoal.distribute(%s, 'tenant_id')", [f"shop_{model}"])
        # These rows join two tenants. Placed by tenant, they could refer only to that tenant's.
        cursor.execute("SELECT shoal.distribute('shop_review', 'product_id')")
        cursor.execute("SELECT shoal.distribute('shop_wish', 'customer_id')")


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_view_and_triggers")]

    operations = [migrations.RunPython(distribute, migrations.RunPython.noop)]
