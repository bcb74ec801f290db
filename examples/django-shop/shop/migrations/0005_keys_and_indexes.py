from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("shop", "0004_loyalty")]

    operations = [
        migrations.AlterField("customer", "card", models.UUIDField(null=True, unique=True)),
        migrations.AddField(
            "customer",
            "favourite",
            models.ForeignKey("shop.product", models.SET_NULL, null=True, related_name="fans"),
        ),
        migrations.AddIndex("product", GinIndex(fields=["colours"], name="products_by_colour")),
        AddIndexConcurrently(
            "job", models.Index(fields=["id"], condition=models.Q(worker=None), name="waiting_jobs")
        ),
        migrations.AddConstraint(
            "order",
            models.UniqueConstraint(
                fields=["customer"], condition=models.Q(status="open"), name="one_open_order"
            ),
        ),
    ]
