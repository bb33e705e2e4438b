"""Tables, figures and the HTML report of measured teams."""
