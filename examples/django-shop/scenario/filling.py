"""Makes the schema and the rows that the other chapters use."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from django.core.management import call_command
from django.db import transaction

from scenario.transcript import show
from shop.models import Banner, Customer, Order, OrderLine, Plan, Product, Review, Tag, Tenant, Wish

OPENING_DAY = datetime(2024, 3, 20, 23, 30, tzinfo=UTC)
NAMES = ["Ada", "Björn", "Chloé", "D'Arcy"]
COLOURS = ["red", "green", "blue"]


def migrate() -> None:
    call_command("migrate")
    call_command("makemigrations", check=True, dry_run=True)


def load_a_fixture() -> None:
    call_command("loaddata", "catalogue")
    show("products", Product.objects.order_by("id"))


def create_tenants() -> None:
    plans = list(Plan.objects.order_by("id"))
    for n, slug in enumerate(["cedar", "damson", "elm", "fir"]):
        show("create", Tenant.objects.create(slug=slug, plan=plans[n % 2]))


def sign_up() -> None:
    for name in NAMES:
        for tenant in Tenant.objects.order_by("id"):
            customer = tenant.customers.create(
                email=f"{name[0].lower()}@{tenant.slug}.example",
                full_name=f"{name} {tenant.slug.title()}",
                preferences={"news": tenant.id % 2 == 0, "size": len(name)},
                referrer=None if name == NAMES[-1] else tenant.customers.last(),
            )
    show("the last customer", customer)


def stock_the_shelves() -> None:
    products = Product.objects.bulk_create(
        [
            Product(
                tenant=tenant,
                sku=sku,
                price=Decimal("1.25") * (len(sku) + tenant.id),
                stock=10 * len(sku),
                colours=COLOURS[tenant.id % 3 :],
            )
            for sku in ("cup", "spoon", "strainer")
            for tenant in Tenant.objects.order_by("id")
        ],
        batch_size=7,
    )
    show("bulk_create", tuple(product.id for product in products))
    Tag.objects.get(name="sale").products.add(*products[::4])
    products[1].tags.create(name="handmade")
    show("a banner", Banner.objects.create(product=products[2], headline="Holds tea"))


def place_orders() -> None:
    customers = list(Customer.objects.order_by("id"))
    for n, customer in enumerate(customers[:18] + customers[:6]):
        with transaction.atomic():
            order = customer.orders.create(
                tenant_id=customer.tenant_id,
                status=["open", "paid", "shipped", "cancelled"][n % 4],
                placed_at=OPENING_DAY + timedelta(days=n),
            )
            OrderLine.objects.bulk_create(
                OrderLine(
                    tenant=order.tenant, order=order, product=p, quantity=n + 1, price=p.price
                )
                for p in order.tenant.products.order_by("sku")[: 1 + n % 3]
            )
    show("totals from the trigger", Order.objects.order_by("id").values_list("id", "total"))


def review_and_wish() -> None:
    authors = list(Customer.objects.order_by("-id"))
    reviews = Review.objects.bulk_create(
        Review(tenant_id=product.tenant_id, product=product, author=author, stars=1 + author.id % 5)
        for n, product in enumerate(Product.objects.order_by("id")[:10])
        for author in authors[n : n + 2]
    )
    show("the last review", reviews[-1])
    for n, product in enumerate(Product.objects.order_by("-id")[:12]):
        Wish.objects.create(customer=authors[2 * n], product=product)
    show("the last wish", Wish.objects.last())


STEPS = [
    migrate,
    load_a_fixture,
    create_tenants,
    sign_up,
    stock_the_shelves,
    place_orders,
    review_and_wish,
]
