"""How programs ask for and set the number of threads."""

from remx.backends import threads


def thread_count() -> int:
    threads.follow_limits(at_once=True)
    return threads.threads_in_use()


def set_thread_count(count: int) -> None:
    threads.set_thread_count(count)


def limit_threads(limit: int) -> None:
    """Unlike a new count, a limit keeps every Plan and changes no bit of a result."""
    threads.follow_limits(at_once=True)
    threads.set_limit(limit)
