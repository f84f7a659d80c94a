from tests.inventory.bulletins import bring, bulletin

PAGES = """
GET  /exposures/                            signed-in
GET  /exposures/export.csv                  signed-in
POST /exposures/draft/                      operator-anywhere
"""

API = """
GET  /exposures/                            signed-in
GET  /exposures/summary/                    signed-in
GET  /exposures/export/                     signed-in
POST /exposures/draft/                      operator-anywhere
"""


def extend(world, scene, secret):
    bring(world, bulletin("1", {"CVE-0000-0001": (7.8, ["570.195.03", "580.126.09"])}))
