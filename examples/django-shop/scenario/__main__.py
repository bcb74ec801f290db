import sys

from django.db import connection

from scenario import changing, filling, locking, maintaining, reading, refusing
from scenario.transcript import play

if connection.introspection.table_names():
    sys.exit("The scenario erases what it finds, so it needs a database with no tables.")

chapters = [filling, reading, changing, refusing, locking, maintaining]
succeeded = [play(step) for chapter in chapters for step in chapter.STEPS]
print(f"\n{sum(succeeded)} of {len(succeeded)} steps succeeded")
sys.exit(not all(succeeded))
