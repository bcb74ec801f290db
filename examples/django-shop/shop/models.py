"""A multi-tenant shop, modelled as it would be for one server."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q


class OrderStatusField(models.Field):
    def db_type(self, connection: object) -> str:
        return "order_status"


class Plan(models.Model):
    name = models.CharField(max_length=20, unique=True)
    monthly_fee = models.DecimalField(max_digits=6, decimal_places=2)


class Tag(models.Model):
    name = models.CharField(max_length=20, unique=True)


class Tenant(models.Model):
    slug = models.SlugField(unique=True)
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="tenants")


class Customer(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="customers")
    email = models.EmailField(max_length=320, unique=True)
    full_name = models.CharField(max_length=50)
    preferences = models.JSONField(default=dict)
    referrer = models.ForeignKey("self", models.SET_NULL, null=True, related_name="referrals")
    points = models.IntegerField(default=0)
    card = models.UUIDField(null=True, unique=True)
    favourite = models.ForeignKey("Product", models.SET_NULL, null=True, related_name="fans")


class Product(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="products")
    sku = models.CharField(max_length=20)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    stock = models.BigIntegerField(default=0)
    colours = ArrayField(models.TextField(), default=list)
    tags = models.ManyToManyField(Tag, related_name="products")

    class Meta:
        indexes = [GinIndex(fields=["colours"], name="products_by_colour")]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "sku"], name="one_sku_a_tenant"),
            models.CheckConstraint(check=Q(stock__gte=0), name="stock_not_negative"),
        ]


class Order(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="orders")
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    status = OrderStatusField(default="open")
    placed_at = models.DateTimeField()
    # A trigger keeps this at the sum of the lines.
    total = models.DecimalField(max_digits=10, decimal_places=2, default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["customer"], condition=Q(status="open"), name="one_open_order"
            )
        ]


class OrderLine(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="lines")
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.RESTRICT, related_name="lines")
    quantity = models.PositiveIntegerField()
    price = models.DecimalField(max_digits=8, decimal_places=2)


class Review(models.Model):
    """Belongs to the product's tenant. Any tenant's customer may write it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="reviews")
    product = models.ForeignKey(Product, models.CASCADE, related_name="reviews")
    author = models.ForeignKey(Customer, models.CASCADE, related_name="reviews")
    stars = models.SmallIntegerField()

    class Meta:
        unique_together = [("product", "author")]
        constraints = [models.CheckConstraint(check=Q(stars__range=(1, 5)), name="five_stars")]


class Wish(models.Model):
    """Any customer may wish for any tenant's product."""

    customer = models.ForeignKey(Customer, models.CASCADE, related_name="wishes")
    product = models.ForeignKey(Product, models.CASCADE, related_name="wishes")


class Banner(models.Model):
    """An advertisement on the front page, which all tenants share."""

    product = models.OneToOneField(Product, models.CASCADE, related_name="banner")
    headline = models.TextField()


class Job(models.Model):
    """A trigger queues one whenever an order is paid."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="jobs")
    task = models.TextField()
    worker = models.TextField(null=True)

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(worker=None), name="waiting_jobs")]


class Spending(models.Model):
    """A view."""

    customer = models.OneToOneField(Customer, models.DO_NOTHING, primary_key=True)
    tenant = models.ForeignKey(Tenant, models.DO_NOTHING)
    orders = models.BigIntegerField()
    spent = models.DecimalField(max_digits=12, decimal_places=2)

    class Meta:
        managed = False
