"""Django's usual entry point. The database is named by libpq's PG* variables."""

import os

from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
execute_from_command_line()
