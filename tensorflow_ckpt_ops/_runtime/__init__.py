"""The op library, and what every wrapper of its ops needs."""
