from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

import shop.models


def identifier() -> models.BigAutoField:
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.RunSQL(
            "CREATE TYPE order_status AS ENUM ('open', 'paid', 'shipped', 'cancelled')",
            "DROP TYPE order_status",
        ),
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", identifier()),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("name", models.CharField(max_length=50)),
                ("preferences", models.JSONField(default=dict)),
                (
                    "referrer",
                    models.ForeignKey(
                        null=True,
                        on_delete=models.SET_NULL,
                        related_name="referrals",
                        to="shop.customer",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", identifier()),
                ("status", shop.models.OrderStatusField(default="open")),
                ("placed_at", models.DateTimeField()),
                ("total", models.DecimalField(decimal_places=2, default=0, max_digits=10)),
                ("note", models.TextField(default="")),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="orders", to="shop.customer"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", identifier()),
                ("name", models.CharField(max_length=20, unique=True)),
                ("monthly_fee", models.DecimalField(decimal_places=2, max_digits=6)),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                ("id", identifier()),
                ("name", models.CharField(max_length=20, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Spending",
            fields=[
                (
                    "customer",
                    models.OneToOneField(
                        on_delete=models.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="shop.customer",
                    ),
                ),
                ("orders", models.BigIntegerField()),
                ("spent", models.DecimalField(decimal_places=2, max_digits=12)),
            ],
            options={
                "managed": False,
            },
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", identifier()),
                ("slug", models.SlugField(unique=True)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=models.PROTECT, related_name="tenants", to="shop.plan"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Product",
            fields=[
                ("id", identifier()),
                ("sku", models.CharField(max_length=20)),
                ("price", models.DecimalField(decimal_places=2, max_digits=8)),
                ("stock", models.IntegerField(default=0)),
                ("colours", ArrayField(base_field=models.TextField(), default=list, size=None)),
                ("tags", models.ManyToManyField(related_name="products", to="shop.Tag")),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="products", to="shop.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OrderLine",
            fields=[
                ("id", identifier()),
                ("quantity", models.PositiveIntegerField()),
                ("price", models.DecimalField(decimal_places=2, max_digits=8)),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="lines", to="shop.order"
                    ),
                ),
                (
                    "product",
                    models.ForeignKey(
                        on_delete=models.RESTRICT, related_name="lines", to="shop.product"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="lines", to="shop.tenant"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="order",
            name="tenant",
            field=models.ForeignKey(
                on_delete=models.CASCADE, related_name="orders", to="shop.tenant"
            ),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", identifier()),
                ("task", models.TextField()),
                ("worker", models.TextField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="jobs", to="shop.tenant"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="customer",
            name="tenant",
            field=models.ForeignKey(
                on_delete=models.CASCADE, related_name="customers", to="shop.tenant"
            ),
        ),
        migrations.CreateModel(
            name="Wish",
            fields=[
                ("id", identifier()),
                (
                    "customer",
                    models.ForeignKey("shop.customer", models.CASCADE, related_name="wishes"),
                ),
                (
                    "product",
                    models.ForeignKey("shop.product", models.CASCADE, related_name="wishes"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Banner",
            fields=[
                ("id", identifier()),
                ("headline", models.TextField()),
                (
                    "product",
                    models.OneToOneField(
                        on_delete=models.CASCADE, related_name="banner", to="shop.product"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", identifier()),
                ("stars", models.SmallIntegerField()),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="reviews", to="shop.customer"
                    ),
                ),
                (
                    "product",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="reviews", to="shop.product"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="reviews", to="shop.tenant"
                    ),
                ),
            ],
            options={
                "unique_together": {("product", "author")},
            },
        ),
        migrations.AddConstraint(
            model_name="product",
            constraint=models.UniqueConstraint(fields=("tenant", "sku"), name="one_sku_a_tenant"),
        ),
        migrations.AddConstraint(
            model_name="product",
            constraint=models.CheckConstraint(
                check=models.Q(("stock__gte", 0)), name="stock_not_negative"
            ),
        ),
    ]
