"""The record of which source gave which rows of an output."""
