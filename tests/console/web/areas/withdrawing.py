from seatrial.inventory.models import Import, Rack

PAGES = """
GET  /imports/                                    readers-anywhere
GET  /imports/{import}/withdraw/                  operator
POST /imports/{import}/withdraw/                  operator
GET  /pools/{pool}/rename/                        operator
POST /pools/{pool}/rename/                        operator  {"name": "Renamed"}
GET  /pools/{pool}/remove/                        operator
POST /pools/{pool}/remove/                        operator
GET  /racks/{empty_rack}/rename/                  operator
POST /racks/{empty_rack}/rename/                  operator  {"name": "Renamed"}
GET  /racks/{empty_rack}/remove/                  operator
POST /racks/{empty_rack}/remove/                  operator
"""

API = """
GET    /imports/                                  signed-in
GET    /imports/{import}/                         readers
POST   /imports/{import}/withdraw/                operator
PATCH  /pools/{pool}/                             operator  {"name": "Renamed"}
DELETE /pools/{pool}/                             operator
PATCH  /racks/{empty_rack}/                       operator  {"name": "Renamed"}
DELETE /racks/{empty_rack}/                       operator
"""


def extend(world, scene, secret):
    scene.shared |= {
        "import": Import.objects.create(cluster=world.cluster, file_name=secret, kind="ibstat"),
        "empty_rack": Rack.objects.create(cluster=world.cluster, name=f"{secret}-spare"),
    }
