"""Each step of the ledger as a function of one transaction: rules decide, and the store writes."""
