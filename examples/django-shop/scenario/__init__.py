"""Uses the shop as an application would, and prints what it sees."""

import os

import django

# Before any module of this package imports a model.
os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
django.setup()
