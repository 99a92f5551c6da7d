"""What every other package uses: rows, spans and time, errors, and the sharing of a batch among workers."""
