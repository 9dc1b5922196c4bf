"""The settings of a watched entity."""

from worker.section import Section


class EntitySettings(Section):
    aliases: tuple[str, ...] | None = None  # how texts name it; if not given, by its own name
    exclude: tuple[str, ...] = ()  # phrases that show that something else is meant
    ids: tuple[str, ...] = ()  # its product and business ids in review feeds
    accounts: tuple[str, ...] = ()  # its own accounts
