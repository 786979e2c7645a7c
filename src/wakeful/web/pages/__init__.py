"""The dashboard: pages that are whole without their script, which only keeps them fresh."""
