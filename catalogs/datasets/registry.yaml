# The datasets that load by name. A family's keys hold for each of its datasets, and its name is a group.
# `recipe` names a function of milpipe/data/named/recipes.py; the counts are checked at every load.
version: 1

families:
  musk:
    domain: molecules
    citation: >-
      T. G. Dietterich, R. H. Lathrop and T. Lozano-Pérez (1997). Solving the multiple instance problem with axis-
      parallel rectangles. Artificial Intelligence 89(1–2), 31–71.
    features: 166
    datasets:
      musk1: {title: Musk version 1, bags: 92, instances: 476, positives: 47, bundled: musk1.npz}
      musk2: {title: Musk version 2, bags: 102, instances: 6598, positives: 39, bundled: musk2.npz}
  animals:
    domain: images
    citation: >-
      S. Andrews, I. Tsochantaridis and T. Hofmann (2003). Support vector machines for multiple-instance learning.
      Advances in Neural Information Processing Systems, 561–568.
    bags: 200
    positives: 100
    features: 230
    datasets:
      elephant: {title: Corel elephant, instances: 1391, files: [elephant/elephant.data, elephant/elephant.names]}
      fox: {title: Corel fox, instances: 1320, files: [fox/fox.data, fox/fox.names]}
      tiger: {title: Corel tiger, instances: 1220, files: [tiger/tiger.data, tiger/tiger.names]}
  scenes:
    domain: images
    citation: >-
      O. Maron and A. L. Ratan (1998). Multiple-instance learning for natural scene classification. International
      Conference on Machine Learning, 341–349.
    bags: 200
    instances: 1800
    features: 15
    datasets:
      field: {title: Corel field scenes}
      flower: {title: Corel flower scenes}
      mountain: {title: Corel mountain scenes}
  sival:
    domain: images
    citation: >-
      R. Rahmani, S. A. Goldman, H. Zhang, J. Krettek and J. E. Fritts (2005). Localized content based image
      retrieval. ACM SIGMM Workshop on Multimedia Information Retrieval, 227–236. Instance labels: B. Settles, M.
      Craven and S. Ray (2008). Multiple-instance active learning. Advances in Neural Information Processing Systems,
      1289–1296.
    recipe: sival
    files: [sival/sival.mat]
    features: 30
    datasets:
      sival01: {title: Apple vs. Coke Can, bags: 120, instances: 3789, parameters: {positive: Apple, negative: CokeCan}}
      sival02:
        title: Banana vs. Gold Medal
        bags: 120
        instances: 3783
        parameters: {positive: Banana, negative: GoldMedal}
      sival03:
        title: Blue Scrunge vs. Ajax Orange
        bags: 120
        instances: 3780
        parameters: {positive: BlueScrunge, negative: AjaxOrange}
      sival04:
        title: Cardboard Box vs. Candle with Holder
        bags: 120
        instances: 3791
        parameters: {positive: CardboardBox, negative: CandleWithHolder}
      sival05:
        title: Checkered Scarf vs. Data Mining Book
        bags: 120
        instances: 3811
        parameters: {positive: CheckeredScarf, negative: DataMiningBook}
      sival06:
        title: Dirty Work Gloves vs. Dirty Running Shoe
        bags: 120
        instances: 3801
        parameters: {positive: DirtyWorkGloves, negative: DirtyRunningShoe}
      sival07:
        title: Fabric Softener Box vs. Glazed Wood Pot
        bags: 120
        instances: 3796
        parameters: {positive: FabricSoftenerBox, negative: GlazedWoodPot}
      sival08:
        title: Julie's Pot vs. Rap Book
        bags: 120
        instances: 3793
        parameters: {positive: JuliesPot, negative: RapBook}
      sival09:
        title: Smiley Face Doll vs. Felt Flower Rug
        bags: 120
        instances: 3799
        parameters: {positive: SmileyFaceDoll, negative: FeltFlowerRug}
      sival10:
        title: Striped Notebook vs. Green Tea Box
        bags: 119
        instances: 3776
        parameters: {positive: StripedNotebook, negative: GreenTeaBox}
      sival11:
        title: WD-40 Can vs. Large Spoon
        bags: 120
        instances: 3786
        parameters: {positive: WD40Can, negative: LargeSpoon}
      sival12:
        title: Wood Rolling Pin vs. Translucent Bowl
        bags: 120
        instances: 3778
        parameters: {positive: WoodRollingPin, negative: TranslucentBowl}
  newsgroups:
    domain: text
    citation: >-
      Z.-H. Zhou, Y.-Y. Sun and Y.-F. Li (2009). Multi-instance learning by treating instances as non-i.i.d. samples.
      International Conference on Machine Learning. After B. Settles, M. Craven and S. Ray (2008). Multiple-instance
      active learning. Advances in Neural Information Processing Systems, 1289–1296.
    bags: 100
    features: 200
    datasets:
      newsgroups01: {title: alt.atheism, instances: 5443, positives: 50, files: [newsgroups01/alt_atheism.mat]}
      newsgroups02: {title: comp.graphics, instances: 3094, positives: 49, files: [newsgroups02/comp_graphics.mat]}
      newsgroups03:
        title: comp.os.ms-windows.misc
        instances: 5175
        positives: 50
        files: [newsgroups03/comp_os_ms-windows_misc.mat]
      newsgroups04:
        title: comp.sys.ibm.pc.hardware
        instances: 4827
        positives: 49
        files: [newsgroups04/comp_sys_ibm_pc_hardware.mat]
      newsgroups05:
        title: comp.sys.mac.hardware
        instances: 4473
        positives: 50
        files: [newsgroups05/comp_sys_mac_hardware.mat]
      newsgroups06: {title: comp.windows.x, instances: 3110, positives: 49, files: [newsgroups06/comp_windows_x.mat]}
      newsgroups07: {title: misc.forsale, instances: 5306, positives: 50, files: [newsgroups07/misc_forsale.mat]}
      newsgroups08: {title: rec.autos, instances: 3458, positives: 50, files: [newsgroups08/rec_autos.mat]}
      newsgroups09: {title: rec.motorcycles, instances: 4730, positives: 50, files: [newsgroups09/rec_motorcycles.mat]}
      newsgroups10:
        title: rec.sport.baseball
        instances: 3358
        positives: 50
        files: [newsgroups10/rec_sport_baseball.mat]
      newsgroups11:
        title: rec.sport.hockey
        instances: 1982
        positives: 50
        files: [newsgroups11/rec_sport_hockey.mat]
      newsgroups12: {title: sci.crypt, instances: 4284, positives: 50, files: [newsgroups12/sci_crypt.mat]}
      newsgroups13: {title: sci.electronics, instances: 3192, positives: 47, files: [newsgroups13/sci_electronics.mat]}
      newsgroups14: {title: sci.med, instances: 3045, positives: 50, files: [newsgroups14/sci_med.mat]}
      newsgroups15: {title: sci.space, instances: 3655, positives: 50, files: [newsgroups15/sci_space.mat]}
      newsgroups16:
        title: soc.religion.christian
        instances: 4677
        positives: 50
        files: [newsgroups16/sci_religion_christian.mat]
      newsgroups17:
        title: talk.politics.guns
        instances: 3558
        positives: 50
        files: [newsgroups17/talk_politics_guns.mat]
      newsgroups18:
        title: talk.politics.mideast
        instances: 3376
        positives: 50
        files: [newsgroups18/talk_politics_mideast.mat]
      newsgroups19:
        title: talk.politics.misc
        instances: 4788
        positives: 50
        files: [newsgroups19/talk_politics_misc.mat]
      newsgroups20:
        title: talk.religion.misc
        instances: 4606
        positives: 49
        files: [newsgroups20/talk_religion_misc.mat]
  ohsumed:
    domain: text
    citation: >-
      S. Andrews, I. Tsochantaridis and T. Hofmann (2003). Support vector machines for multiple-instance learning.
      Advances in Neural Information Processing Systems, 561–568. Documents: Hersh et al. (1994), the OHSUMED
      collection.
    recipe: used-columns
    bags: 400
    datasets:
      ohsumed1:
        title: OHSUMED 1
        instances: 3224
        features: 6668
        positives: 200
        files: [ohsumed1/trec_1_200x200_matlab.mat]
      ohsumed2:
        title: OHSUMED 2
        instances: 3344
        features: 6842
        positives: 200
        files: [ohsumed2/trec_2_200x200_matlab.mat]
  birdsong:
    domain: audio
    citation: >-
      F. Briggs, X. Z. Fern and R. Raich (2012). Rank-loss support instance machines for MIML instance annotation. ACM
      SIGKDD Conference on Knowledge Discovery and Data Mining, 534–542.
    recipe: birdsong
    files: [birdsong/hja_birdsong_features.txt, birdsong/hja_birdsong_instance_labels.txt]
    bags: 548
    instances: 10232
    features: 38
    datasets:
      birdsong01: {title: Brown Creeper, positives: 162, parameters: {species: 1}}
      birdsong02: {title: Chestnut-backed Chickadee, positives: 114, parameters: {species: 8}}
      birdsong03: {title: Dark-eyed Junco, positives: 20, parameters: {species: 5}}
      birdsong04: {title: Hammond's Flycatcher, positives: 103, parameters: {species: 12}}
      birdsong05: {title: Hermit Thrush, positives: 14, parameters: {species: 7}}
      birdsong06: {title: Hermit Warbler, positives: 58, parameters: {species: 10}}
      birdsong07: {title: Olive-sided Flycatcher, positives: 87, parameters: {species: 6}}
      birdsong08: {title: Pacific-slope Flycatcher, positives: 156, parameters: {species: 3}}
      birdsong09: {title: Red-breasted Nuthatch, positives: 82, parameters: {species: 4}}
      birdsong10: {title: Swainson's Thrush, positives: 79, parameters: {species: 11}}
      birdsong11: {title: Varied Thrush, positives: 79, parameters: {species: 9}}
      birdsong12: {title: Western Tanager, positives: 45, parameters: {species: 13}}
      birdsong13: {title: Winter Wren, positives: 109, parameters: {species: 2}}
  trx:
    domain: proteins
    citation: >-
      C. Wang, S. D. Scott, J. Zhang, Q. Tao, D. E. Fomenko and V. N. Gladyshev (2004). A study in modeling low-
      conservation protein superfamilies. Technical report, University of Nebraska. Q. Tao, S. D. Scott, N. V.
      Vinodchandran and T. T. Osugi (2004). SVM-based generalized multiple-instance learning via approximate box
      counting. International Conference on Machine Learning.
    datasets:
      trx:
        title: Thioredoxin-fold proteins
        bags: 193
        instances: 26611
        features: 8
        positives: 25
        files: [trx/trx.arff]

# By their place under MILPIPE_DATA or the cache. The hosts are not the authors of the data.
files:
  elephant/elephant.data:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/elephant.data
    checksum: sha256:fe15d07a8eceb9b57f4a0b2c3d90eca96b6177d8e29f4ff92fd32c1fd5492c24
  elephant/elephant.names:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/elephant.names
    checksum: sha256:bb7e23d0d064f350c55acd2de387581a7cf8274f17d8ba33227ccb8152a95114
  fox/fox.data:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/fox.data
    checksum: sha256:600e89469a4d78843c8348b364018253be1881c49db995e866a7c1f7ae695569
  fox/fox.names:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/fox.names
    checksum: sha256:ce9e37773f842eda01f99dcf1e35e48ad82e39346dcd06aa453ba65b7fb66100
  tiger/tiger.data:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/tiger.data
    checksum: sha256:497f1d75dbd64963e52505db1eb41eaa02e56e60f45077542c90238fa38e343c
  tiger/tiger.names:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/classification/data/tiger.names
    checksum: sha256:da36fa8cc59447e3b84f755db852a0379f184fed678cd7c34214ac91526ed903
  newsgroups01/alt_atheism.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/alt_atheism.mat
    checksum: sha256:caf7262b0ce83d23a50662c0625f011082c3a4fd71943b91c72e8d3bfbfc84ea
  newsgroups02/comp_graphics.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/comp_graphics.mat
    checksum: sha256:ab7fb629a413d95c4c1fef832aac4c16fc0a3e3c74f576260ae4f884e1727fd4
  newsgroups03/comp_os_ms-windows_misc.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/comp_os_ms-windows_misc.mat
    checksum: sha256:cc5b6e850b2c22e317f1e88a5f2e93e0347cfc615a33ec4111f7dabb5a745e00
  newsgroups04/comp_sys_ibm_pc_hardware.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/comp_sys_ibm_pc_hardware.mat
    checksum: sha256:4650df6f15ce4591f748ab38e64d82ee29df5c4f9ee9f473430dcd5069347de6
  newsgroups05/comp_sys_mac_hardware.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/comp_sys_mac_hardware.mat
    checksum: sha256:a8d5d2c5ac9152bd8584fa78cfef70baac0db1c3c3d6dd9df76e8deb1e9e2937
  newsgroups06/comp_windows_x.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/comp_windows_x.mat
    checksum: sha256:d28e25641d7c17441b4e9ca19bb153ebf38d1a7800db0385c6bacd5f8717157c
  newsgroups07/misc_forsale.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/misc_forsale.mat
    checksum: sha256:db9e32cfa49558f28924cb22897d926adcc5501ad41178d98072eb464f1412b8
  newsgroups08/rec_autos.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/rec_autos.mat
    checksum: sha256:b0830a784a89bc038306516bb44edadf63c7a62b9bf1f07ad79e3a1888e3464f
  newsgroups09/rec_motorcycles.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/rec_motorcycles.mat
    checksum: sha256:a06584352483e3601f4d65fa57b457c42ce05bd30ad1c2d45bd12849acdaea55
  newsgroups10/rec_sport_baseball.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/rec_sport_baseball.mat
    checksum: sha256:b46dedf41a94ee554b4de256bf643a2ea9970b0d2c5db6d36662e92a19a80e9e
  newsgroups11/rec_sport_hockey.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/rec_sport_hockey.mat
    checksum: sha256:915ac84aaaf776122bf24b0a1b1879774d93b7ec0815f7d0b2fa9bc633b0f8bb
  newsgroups12/sci_crypt.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/sci_crypt.mat
    checksum: sha256:85657bb029d9e329cffce02082de42a6303fbe79a339a161bfb2578e5af7f199
  newsgroups13/sci_electronics.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/sci_electronics.mat
    checksum: sha256:b141bcbb0cffb8af3c012e2ae72e245a3aba8de1659a236c15e57a3d2ed13cc7
  newsgroups14/sci_med.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/sci_med.mat
    checksum: sha256:6ef20c6d2da115177c589da795932c726e4ecd6b1e7d3c9405b73571883d4280
  newsgroups15/sci_space.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/sci_space.mat
    checksum: sha256:dff49b0c63e270a9fe828d30db4db9c9e93b4c205851bd37cc9b26e20f79fe9f
  newsgroups16/sci_religion_christian.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/sci_religion_christian.mat
    checksum: sha256:552243649ea13cefcd7bfa556cb01b7b196fb91b09bfbdc9752d8e095b251b62
  newsgroups17/talk_politics_guns.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/talk_politics_guns.mat
    checksum: sha256:16ab9de42ebd1a622c5263da79bf2a240d960f184e00e786f34b917342c465bb
  newsgroups18/talk_politics_mideast.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/talk_politics_mideast.mat
    checksum: sha256:fd80752335b6060c883dd9cd1ac7ca7c3e3dad041974e295fe66be026c44f2b9
  newsgroups19/talk_politics_misc.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/talk_politics_misc.mat
    checksum: sha256:d7099a0309cf894819b47bbdc07407b3c39717df3bb166b2ebf4c9bc5cf40292
  newsgroups20/talk_religion_misc.mat:
    url: https://raw.githubusercontent.com/LMBDA-design/RGMIL/61ee3bbafc4a6f72206ea75a29cff58399fe74b7/datasets/Benchmark/talk_religion_misc.mat
    checksum: sha256:decd229d3acde5f29276eafab4574a63d3db8c15d7ec54da2aa634d8d2941fa3
  ohsumed1/trec_1_200x200_matlab.mat:
    url: https://raw.githubusercontent.com/aaasss0636/em-dd/197d97096c006ef1bdd5330354597dd66ce7293c/training-data/trec_1_200x200_matlab.mat
    checksum: sha256:af8fcfdc98a6dd628648226908358f09f47a9bc3aea66d73c130536f023fe6f3
  ohsumed2/trec_2_200x200_matlab.mat:
    url: https://raw.githubusercontent.com/aaasss0636/em-dd/197d97096c006ef1bdd5330354597dd66ce7293c/training-data/trec_2_200x200_matlab.mat
    checksum: sha256:7b4b5b327496585dc1e054e5d97d07733b76469fe3c50fdf141ea3ecb9e5ae92
  birdsong/hja_birdsong_features.txt:
    url: https://raw.githubusercontent.com/macarbonneau/MILSurvey/c612d614d945f9f442d7454e288b34369e294e58/Datasets/Birds/hja_birdsong_features.txt
    checksum: sha256:6cd7374a9bd76468b099a3a5e3891e8461ad84a4dfea2c744c0089b73c16d193
  birdsong/hja_birdsong_instance_labels.txt:
    url: https://raw.githubusercontent.com/macarbonneau/MILSurvey/c612d614d945f9f442d7454e288b34369e294e58/Datasets/Birds/hja_birdsong_instance_labels.txt
    checksum: sha256:89203119824f4fd0480b8bc705ef1941c7088fb8bceac74bd9b3e39c88cbe0b6
  trx/trx.arff:
    url: https://raw.githubusercontent.com/melkiga/MultiInstanceLearning/fb6d759816646296b3cf679625d235e3cb0151aa/WekaTesting/data/trx.arff
    checksum: sha256:e46f452e0d8472f971759f5015e17eb767230c378f0a4dadc084b09517e4afa4
  sival/sival.mat:
    url: https://raw.githubusercontent.com/garydoranjr/smile/d7e3f301b15d1aa2270c217cfff4f15df80e5d03/smile/active_learning/data/sival.mat
    checksum: git-blob:10eaf7f7922d599157575fdd97eb2f5b3dbbf322
