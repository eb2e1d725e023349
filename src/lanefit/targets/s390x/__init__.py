"""IBM Z with the vector facility."""
