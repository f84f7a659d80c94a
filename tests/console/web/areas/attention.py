PAGES = """
GET  /attention/                            signed-in
"""

API = """
GET  /attention/                            signed-in
"""
