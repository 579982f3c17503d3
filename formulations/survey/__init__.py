"""The numbered problems of Tian, Shi and Liu, "Recent advances on support vector machines research" (2012)."""
