"""`make bench`: how fast Seatrial is, beside NetBox and beside itself. See docs/performance.md."""
