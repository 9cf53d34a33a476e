library: mine
