from benchmarks.int16.fill import main

if __name__ == "__main__":
    main()
