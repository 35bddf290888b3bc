"""The current schema for who may use the server. Passwords, keys and cookies are kept only as hashes."""

from sqlalchemy import Column, Float, ForeignKey, Integer, Table, Text

from chidu.store.tables import metadata

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("created_at", Float, nullable=False),
)

logins = Table(
    "logins",
    metadata,
    Column("token_hash", Text, primary_key=True),
    Column("user_name", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Float, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("key_hash", Text, nullable=False),
    Column("created_at", Float, nullable=False),
    Column("owner", Text),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    Column("counter", Text, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("expires_at", Float, nullable=False),
)
