"""Writes that succeed."""

from decimal import Decimal

from django.db import connection, transaction
from django.db.models import Count, F, OuterRef, Subquery, Sum
from django.db.models.functions import Coalesce, Upper

from scenario.transcript import failing, show
from shop.models import Customer, Job, Order, OrderLine, Product, Review, Tag, Tenant


def save() -> None:
    customer = Customer.objects.get(pk=5)
    customer.email, customer.favourite_id = "ada@elm.example", 12
    customer.save()
    customer.points = F("points") + 5
    customer.save(update_fields=["points"])
    customer.refresh_from_db()
    show("saved", customer)
    show("the old email is free", Customer.objects.create(tenant_id=1, email="a@elm.example"))
    Product(id=2, tenant_id=4, sku="tray", price=9).save()
    show("with an id of its own", Product.objects.get(pk=2))


def get_or_create() -> None:
    for tenant in 2, 3:
        defaults = {"tenant_id": tenant, "full_name": f"Eve {tenant}"}
        show("get_or_create", Customer.objects.get_or_create(defaults, email="eve@example.com"))
    for stock in 1, 2:
        defaults = {"price": 3, "stock": stock}
        show("update_or_create", Product.objects.update_or_create(defaults, tenant_id=5, sku="lid"))


def upsert() -> None:
    emails = ["eve@example.com", "fay@example.com", "b@fir.example", "fay@example.com"]
    Customer.objects.bulk_create(
        [Customer(tenant_id=n, email=email) for n, email in enumerate(emails, 1)],
        ignore_conflicts=True,
    )
    show("ignore_conflicts", Customer.objects.filter(email__in=emails).order_by("id"))
    with connection.cursor() as cursor:
        for email in "eve@example.com", "gus@example.com":
            cursor.execute(
                "INSERT INTO shop_customer (tenant_id, email, full_name, preferences, points)"
                " VALUES (4, %s, 'Guest', '{}', 7) ON CONFLICT (email)"
                " DO UPDATE SET points = shop_customer.points + EXCLUDED.points"
                " RETURNING id, tenant_id, full_name, points",
                [email],
            )
            show("on conflict", cursor.fetchone())


def update_many() -> None:
    products, customers = Product.objects, Customer.objects
    show("F", products.filter(stock__gt=40).update(price=F("price") * Decimal("1.1")))
    show("joined", products.filter(tenant__plan__name="pro", tags__name="sale").update(stock=5))
    show("unique column", customers.filter(tenant__slug="fir").update(email=Upper("email")))
    referrals = customers.filter(referrer=OuterRef("pk")).values("referrer")
    bonus = Subquery(referrals.annotate(n=Count("id")).values("n"))
    show("subquery", customers.update(points=F("points") + Coalesce(bonus, 0)))
    some = list(customers.order_by("id")[:5])
    for customer in some:
        customer.preferences["size"] += customer.id
        customer.favourite_id = 7 + customer.id
    customers.bulk_update(some, ["preferences", "favourite"])
    show("bulk_update", customers.order_by("id")[:6])
    show("sums", products.aggregate(Sum("price"), Sum("stock")))


def change_relations() -> None:
    product = Product.objects.get(pk=9)
    product.tags.set(Tag.objects.exclude(name="handmade").order_by("id"))
    product.tags.remove(Tag.objects.get(name="new"))
    show("tags", product.tags.order_by("id"))
    product.fans.add(*Customer.objects.filter(id__in=[8, 14, 20]))
    show("fans", product.fans.order_by("id").values_list("id"))
    Customer.objects.get(pk=1).referrals.clear()
    show("not referred", Customer.objects.filter(referrer=None).count())


def fire_triggers() -> None:
    show("more of each", OrderLine.objects.filter(order__status="open").update(quantity=50))
    show("fewer lines", OrderLine.objects.filter(order=3, product__sku="cup").delete())
    for order in Order.objects.filter(status="open").order_by("id")[:5]:
        order.status = "paid"
        order.save()
        show("paid", order)
    show("jobs", Job.objects.order_by("id"))


def nest_transactions() -> None:
    with transaction.atomic():
        transaction.on_commit(lambda: show("committed", Tenant.objects.count()))
        tenant = Tenant.objects.create(slug="gorse", plan_id=1)
        with failing("the inner block"), transaction.atomic():
            Customer.objects.create(tenant_id=2, email="hal@example.com")
            with transaction.atomic():
                Product.objects.update(stock=0)
            Tenant.objects.create(slug="gorse", plan_id=2)
        show("its email is free", tenant.customers.create(email="hal@example.com"))
    with transaction.atomic():
        Review.objects.all().delete()
        transaction.set_rollback(True)
    show("undone", (Review.objects.count(), Product.objects.aggregate(Sum("stock"))))


def refer_ahead() -> None:
    with transaction.atomic():
        Review.objects.create(tenant_id=1, product_id=3, author_id=500, stars=5)
        Customer.objects.create(id=500, tenant_id=2, email="ivy@example.com")
    show("deferred", Review.objects.filter(author__email="ivy@example.com"))


def change_tenant() -> None:
    author = Customer.objects.get(email="d@damson.example")
    author.tenant = Tenant.objects.get(slug="alder")
    author.save()
    show("by id", Customer.objects.get(pk=author.pk))
    show("by email", Customer.objects.get(email=author.email).tenant)
    show("reviews follow", author.reviews.order_by("id").values_list("id", "author__tenant"))
    idle = Customer.objects.filter(tenant__gt=4, orders=None, referrer=None, referrals=None)
    show("many customers", idle.update(tenant=F("tenant") - 3))
    show("many jobs", Job.objects.filter(tenant__slug="elm").update(tenant=2))
    with transaction.atomic():
        show("a product's reviews", Review.objects.filter(product=15).update(tenant=6))
        show("and the product", Product.objects.filter(pk=15).update(tenant=6, sku="ladle"))
    show("customers", Tenant.objects.annotate(n=Count("customers")).order_by("id"))


def delete() -> None:
    show("a customer", Customer.objects.get(pk=2).delete())
    show("a product", Product.objects.get(pk=2).delete())
    show("by a join", Review.objects.filter(author__tenant__slug="fir", stars__lt=5).delete())
    show("a tenant", Tenant.objects.get(slug="cedar").delete())
    show("its slug is free", Tenant.objects.create(slug="cedar", plan_id=1))


STEPS = [
    save,
    get_or_create,
    upsert,
    update_many,
    change_relations,
    fire_triggers,
    nest_transactions,
    refer_ahead,
    change_tenant,
    delete,
]
