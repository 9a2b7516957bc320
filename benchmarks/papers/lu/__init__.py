"""The sampling experiments of Lu, Perrone, Hasenclever, Teh and Vollmer (2017)."""
