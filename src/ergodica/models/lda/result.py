from ergodica.topics.result import TopicFit

__all__ = ["TopicFit"]
