PAGES = """
GET  /nodes/selected/            operator-anywhere
GET  /nodes/hold/                operator-anywhere
POST /nodes/hold/                operator-anywhere
GET  /nodes/release/             operator-anywhere
POST /nodes/release/             operator-anywhere
GET  /nodes/retire/              operator-anywhere
POST /nodes/retire/              operator-anywhere
GET  /nodes/bring-back/          operator-anywhere
POST /nodes/bring-back/          operator-anywhere
GET  /nodes/twins/               readers-anywhere
GET  /nodes/{node}/rename/       operator
POST /nodes/{node}/rename/       operator  {"name": "renamed"}
GET  /nodes/{node}/merge/        operator
POST /nodes/{node}/merge/        operator
GET  /nodes/{node}/delete/       admin
POST /nodes/{node}/delete/       admin
"""

API = """
PATCH  /nodes/{node}/            operator  {"name": "renamed"}
DELETE /nodes/{node}/            admin
POST /nodes/{node}/retire/       operator  {"reason": "Sold"}
POST /nodes/{node}/bring-back/   operator
POST /nodes/{node}/merge/        operator  {"twin": 1}
GET  /nodes/twins/               signed-in
POST /nodes/hold/                operator-anywhere  {"hosts": "$node", "reason": "A fan"}
POST /nodes/release/             operator-anywhere  {"hosts": "$node", "reason": "Mended"}
POST /nodes/retire/              operator-anywhere  {"hosts": "$node", "reason": "Sold"}
POST /nodes/bring-back/          operator-anywhere  {"hosts": "$node"}
"""
