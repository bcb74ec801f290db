import os

# libpq takes the host, the port, the user and the password from its own variables.
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]},
}
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.postgres", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "Europe/Lisbon"
USE_TZ = True
# Django demands one, though nothing here is signed.
SECRET_KEY = os.urandom(32).hex()
