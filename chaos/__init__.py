"""`make chaos`: rollouts on a real stack that is broken again and again. See docs/chaos.md."""
