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
        for model in "customer", "product", "order", "orderline", "review", "job":
            cursor.execute("SELECT shoal.distribute(%s, 'tenant_id')", [f"shop_{model}"])
        cursor.execute("SELECT shoal.distribute('shop_wish', 'customer_id')")
        # Shoal holds a key between two tenants' tables to one tenant, unless it is told otherwise.
        cursor.execute(
            "SELECT shoal.scope_foreign_key(%s, %s, %s, 'cluster')",
            ["shop_review", "{author_id}", "shop_customer"],
        )


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_view_and_triggers")]

    operations = [migrations.RunPython(distribute, migrations.RunPython.noop)]
