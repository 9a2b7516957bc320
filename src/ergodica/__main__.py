"""`python -m ergodica` is the `ergodica` command."""

from ergodica.cli import main

if __name__ == "__main__":
    main()
