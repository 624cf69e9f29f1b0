width: 30
