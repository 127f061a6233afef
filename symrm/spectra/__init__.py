"""From a Stieltjes transform to numbers: supports, tables, digits and expectations."""
