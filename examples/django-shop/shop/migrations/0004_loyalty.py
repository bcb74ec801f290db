"""Changes columns, constraints and rows in one transaction."""

import uuid

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models import Count, OuterRef, Subquery
from django.db.models.functions import Coalesce


def issue_cards(apps: Apps, _editor: object) -> None:
    customers = apps.get_model("shop", "Customer").objects
    theirs = apps.get_model("shop", "Order").objects.filter(customer=OuterRef("pk"))
    orders = Subquery(theirs.values("customer").annotate(n=Count("id")).values("n"))
    customers.update(points=Coalesce(orders, 0) * 10)
    for customer in customers.iterator():
        customer.card = uuid.uuid5(uuid.NAMESPACE_URL, f"mailto:{customer.email}")
        customer.save(update_fields=["card"])


class Migration(migrations.Migration):
    dependencies = [("shop", "0003_distribute")]

    operations = [
        migrations.RemoveField("order", "note"),
        migrations.RenameField("customer", "name", "full_name"),
        migrations.AlterField("customer", "email", models.EmailField(max_length=320, unique=True)),
        migrations.AlterField("product", "stock", models.BigIntegerField(default=0)),
        migrations.AddField("customer", "points", models.IntegerField(default=0)),
        migrations.AddField("customer", "card", models.UUIDField(null=True)),
        migrations.AddConstraint(
            "review", models.CheckConstraint(check=models.Q(stars__range=(1, 5)), name="five_stars")
        ),
        migrations.RunPython(issue_cards, migrations.RunPython.noop),
    ]
