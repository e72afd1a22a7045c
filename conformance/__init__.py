"""Run public test suites, and compare what fails with the lists in known_failures/."""
