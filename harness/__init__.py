"""Campaigns: from a file to a plan, to packs on Ray, to rows in the lake."""
