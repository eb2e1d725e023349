"""Rules on pieces that several targets share. They emit only types that fit."""
